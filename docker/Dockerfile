# The proxy, and every other cbir command. From the repository's root:
#     docker build -f docker/Dockerfile -t cbir-plugin .
# The image holds x265, which is under the GPL: read "Licences" in docs/deployment.md before you pass it on.

# The version in .python-version. A FROM line cannot read a file, so a test keeps the two equal.
ARG PYTHON_VERSION=3.14

FROM python:${PYTHON_VERSION}-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY cbir_plugin /source/cbir_plugin
RUN python -m venv /opt/cbir && /opt/cbir/bin/pip install --no-cache-dir --only-binary :all: /source

FROM python:${PYTHON_VERSION}-slim
LABEL org.opencontainers.image.description="cbir-plugin is Apache-2.0. The pillow-heif wheel in this image \
bundles x265 (GPL-2.0), libheif and libde265 (LGPL-3.0); its LICENSES_bundled.txt names their sources."
COPY --from=build /opt/cbir /opt/cbir
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin cbir \
    && install -d -o cbir /var/cache/numba
# Inside a container, only the published port decides who can reach the proxy.
ENV PATH=/opt/cbir/bin:$PATH NUMBA_CACHE_DIR=/var/cache/numba CBIR_HOST=0.0.0.0
USER 10001
RUN python -c "from cbir_plugin.ranking.query import warm_up; warm_up()"
EXPOSE 9201
ENTRYPOINT ["cbir"]
CMD ["serve"]
