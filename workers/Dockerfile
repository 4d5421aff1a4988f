# The one image for migrate, beat, web and workers. From the repository's root:
#   docker build --file workers/Dockerfile --tag loopeng .
ARG BASE=docker.io/library/debian:12.12-slim
FROM ${BASE}

# Tini reaps the orphans that a loop's commands leave behind.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates git git-lfs openssh-client python-is-python3 python3 python3-venv tini \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
    && useradd --uid 10001 --user-group --create-home loopeng \
    && install -d -o loopeng -g loopeng -m 0700 /var/lib/loopeng

# uv and the model clients have their own list of CAs, and would miss one added to BASE.
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt

# With a read-only root, what is not compiled now is compiled at every start.
ARG UV_COMPILE_BYTECODE=1

# The service's environment stays off PATH, so that a loop's `python` is not loopeng's own.
COPY pyproject.toml constraints.txt /usr/src/loopeng/
RUN cd /usr/src/loopeng \
    && python3 -m venv /opt/loopeng \
    && /opt/loopeng/bin/pip install --no-cache-dir --constraint constraints.txt uv \
    && ln -s /opt/loopeng/bin/uv /opt/loopeng/bin/loopeng /usr/local/bin/ \
    && uv pip install --no-cache --python /opt/loopeng \
        --constraints constraints.txt --requirements pyproject.toml

COPY README.md /usr/src/loopeng/
COPY loopeng /usr/src/loopeng/loopeng
RUN uv pip install --no-cache --python /opt/loopeng --no-deps /usr/src/loopeng

COPY --chmod=644 workers/gitconfig /etc/gitconfig
COPY --chmod=644 workers/ssh_config /etc/ssh/ssh_config.d/loopeng.conf

ENV LOOPENG_HOME=/var/lib/loopeng LANG=C.UTF-8
# A numeric user, because Kubernetes cannot verify that a named user is not root.
USER 10001:10001
WORKDIR /home/loopeng
EXPOSE 8787
ENTRYPOINT ["tini", "--"]
CMD ["loopeng", "worker", "--json"]
