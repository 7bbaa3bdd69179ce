# docker build -t bids-encoding .
# docker build -t bids-encoding:cuda --build-arg VARIANT=cuda .
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ARG VARIANT=cpu
# Hugging Face's client reads these, for networks that need them.
ARG HF_HUB_DISABLE_XET HF_HUB_DOWNLOAD_TIMEOUT HF_HUB_ETAG_TIMEOUT SSL_CERT_FILE
COPY . /source
RUN /source/container/provision.sh "${VARIANT}"

FROM ${BASE_IMAGE}
ARG REVISION=unknown
LABEL org.opencontainers.image.title="bids-encoding" \
      org.opencontainers.image.description="Predicts fMRI of story listening from the attention heads of language models" \
      org.opencontainers.image.licenses="BSD-3-Clause" \
      org.opencontainers.image.revision="${REVISION}"
COPY --from=build /opt/bids-encoding /opt/bids-encoding
ENV PATH=/opt/bids-encoding/venv/bin:${PATH} \
    HF_HOME=/opt/bids-encoding/huggingface \
    TEMPLATEFLOW_HOME=/opt/bids-encoding/templateflow
USER 1000:1000
ENTRYPOINT ["bids-encoding"]
