# In place of a machine that runs workers under systemd.
ARG IMAGE
FROM ${IMAGE}
USER root
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends bubblewrap systemd
ENTRYPOINT ["sh", "-c"]
