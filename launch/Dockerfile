# The image for jobset.yaml. From the root of a clone:
#
#     docker build --platform=linux/amd64 -f launch/Dockerfile -t IMAGE . && docker push IMAGE
#
# .dockerignore lets in only the code. Put your own files in configs/ or experiments/, and call them by name.
FROM python:3.12-slim

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[tpu]' && rm -r /src

ENV PYTHONUNBUFFERED=1
# No shell in between, so that SIGTERM reaches the run, and it saves.
ENTRYPOINT ["bert-jax"]
