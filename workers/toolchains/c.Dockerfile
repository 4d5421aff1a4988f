# Workers that can compile C, and a pattern for any other toolchain. With the image `loopeng` built:
#   docker build --file workers/toolchains/c.Dockerfile --tag loopeng-c workers/toolchains
ARG IMAGE=loopeng
FROM ${IMAGE}

# Install unpackaged tools under /opt, and add their `bin` with `ENV PATH=...`.
USER root
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        gcc libc6-dev make \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
USER 10001:10001
