# One bert-jax command on one TPU slice in GKE: kubectl apply -f launch/jobset.yaml
# Set the image, the service account and the args. For another slice, set the two selectors, hosts and chips.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: bert-jax
  annotations:
    alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool  # all hosts in one slice
spec:
  failurePolicy:
    maxRestarts: 10  # each restarts every host, and the run resumes from its workdir
    rules:
      - action: FailJobSet
        onJobFailureReasons: [PodFailurePolicy]
  replicatedJobs:
    - name: slice
      replicas: 1
      template:
        spec:
          parallelism: 4  # hosts
          completions: 4  # hosts
          backoffLimit: 0
          # A user's mistake ends the JobSet. Status 1 does not: a host whose peer was pre-empted can exit with it too.
          podFailurePolicy:
            rules:
              - action: FailJob
                onExitCodes: {containerName: bert-jax, operator: In, values: [2]}
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 120  # to save
              serviceAccountName: bert-jax  # one that may read and write the bucket
              nodeSelector:
                cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice
                cloud.google.com/gke-tpu-topology: 4x4
              containers:
                - name: bert-jax
                  image: REGION-docker.pkg.dev/PROJECT/REPOSITORY/bert-jax:TAG
                  args:  # no shell reads these, but Kubernetes expands $(NAME): write $$ for a $
                    - pretrain
                    - --config=base
                    - --config.data.source=gs://BUCKET/text
                    - --cache_dir=gs://BUCKET/cache
                    - --workdir=gs://BUCKET/runs/base
                  env:
                    - {name: BERT_JAX_HOSTS, value: auto}
                  resources:
                    limits:
                      google.com/tpu: 4  # chips on each host
