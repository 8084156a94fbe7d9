FROM python:3.13-slim AS build
RUN python -m venv --without-pip /opt/prefixd
WORKDIR /src
COPY . .
RUN pip --python /opt/prefixd/bin/python install --no-cache-dir --constraint requirements.lock ".[aws,google,otel]"
# Fetched now, so that a container needs no route to the vocabulary's host.
RUN TIKTOKEN_CACHE_DIR=/opt/prefixd/tiktoken \
    /opt/prefixd/bin/python -c "import tiktoken; tiktoken.get_encoding('o200k_base')"

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --home-dir /data --create-home prefixd
COPY --from=build /opt/prefixd /opt/prefixd
ENV PATH=/opt/prefixd/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    TIKTOKEN_CACHE_DIR=/opt/prefixd/tiktoken \
    XDG_DATA_HOME=/data \
    PREFIXD_HOST=0.0.0.0
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8787
HEALTHCHECK --interval=10s --timeout=3s --start-period=20s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.getenv('PREFIXD_PORT', 8787))); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["prefixd"]
CMD ["serve"]
