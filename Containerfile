# Any image with Python 3.11 or later and its venv module.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
# Some bases, such as UBI's, have a user who cannot write to /opt.
USER 0
# For a mirror or an offline build. A mirror's CA bundle goes in with --secret id=ca,src=FILE.
ARG PIP_INDEX_URL=""
ARG PIP_NO_INDEX=""
ARG PIP_FIND_LINKS=""
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.txt requirements-build.txt ./
# pip and the build backend stay in an environment of their own, which the image leaves behind.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
    && python3 -m venv /opt/build \
    && python3 -m venv --without-pip /opt/nodeagent \
    && /opt/build/bin/pip install --require-hashes -r requirements-build.txt \
    && /opt/build/bin/pip --python /opt/nodeagent install --no-compile --require-hashes -r requirements.txt
COPY . .
RUN /opt/build/bin/hatchling build --target wheel \
    && /opt/build/bin/pip --python /opt/nodeagent install --no-compile --no-index dist/*.whl

FROM ${BASE}
# Runtimes give added capabilities to root alone, and Open vSwitch's files need one.
USER 0
COPY --from=build /opt/nodeagent /opt/nodeagent
COPY must-gather/gather /usr/bin/gather
ENV PATH=/opt/nodeagent/bin:${PATH}
# A read-only root cannot cache bytecode, and slim images come without the standard library's.
# Hashes keep it valid when a builder resets the files' times.
RUN python3 -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -x '/tests?/' /opt/nodeagent/lib \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
ARG VERSION=""
ARG REVISION=""
LABEL org.opencontainers.image.title="nodeagent" \
      org.opencontainers.image.description="Names the cause when an OVN-Kubernetes node is Ready but its network is broken." \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"
EXPOSE 9068
ENTRYPOINT ["nodeagent"]
CMD ["run"]
