"""Runs a command on Cloud TPU slices or a Slurm cluster, through gcloud and sbatch."""
