# The proxy, and every other cbir command. From the repository's root:
#     docker build -f docker/Dockerfile -t cbir-plugin .
FROM python:3.11-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY cbir_plugin /source/cbir_plugin
RUN python -m venv /opt/cbir && /opt/cbir/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/cbir /opt/cbir
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin cbir \
    && install -d -o cbir /var/cache/numba
# Inside a container, only the published port decides who can reach the proxy.
ENV PATH=/opt/cbir/bin:$PATH NUMBA_CACHE_DIR=/var/cache/numba CBIR_HOST=0.0.0.0
USER 10001
RUN python -c "from cbir_plugin.ranking import warm_up; warm_up()"
EXPOSE 9201
ENTRYPOINT ["cbir"]
CMD ["serve"]
