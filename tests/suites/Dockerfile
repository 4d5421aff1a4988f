# A toolchain image with two more programs: Node for qs, and bc for two tests of ptyprocess.
ARG IMAGE
FROM ${IMAGE}
USER root
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends bc nodejs \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001
