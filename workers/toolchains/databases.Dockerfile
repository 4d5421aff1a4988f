# Workers whose loops can start PostgreSQL and Redis as `services`. With the image `loopeng` built:
#   docker build --file workers/toolchains/databases.Dockerfile --tag loopeng-databases workers/toolchains
ARG IMAGE=loopeng
FROM ${IMAGE}

# Each sandbox makes its own cluster, so the package is told to make none. The key that the
# package ssl-cert makes would be the same in every container. Tests that were written against
# PostgreSQL's own image expect its locale, en_US.UTF-8.
USER root
RUN mkdir -p /etc/postgresql-common/createcluster.d \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.d/loopeng.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        locales postgresql-15 redis-server \
    && localedef --inputfile=en_US --charmap=UTF-8 en_US.UTF-8 \
    && rm -rf /etc/ssl/*/ssl-cert-snakeoil.* /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
# Debian keeps initdb and postgres off the PATH.
ENV PATH=/usr/lib/postgresql/15/bin:$PATH
USER 10001:10001
