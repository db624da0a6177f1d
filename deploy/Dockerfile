# From the top of the checkout: docker build --file deploy/Dockerfile --tag tidewalk .
ARG PYTHON=3.13

FROM python:${PYTHON}-slim AS build
RUN pip install --no-cache-dir "uv>=0.14,<0.15"
ENV UV_PROJECT_ENVIRONMENT=/opt/tidewalk UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml ./
RUN uv sync --no-dev --all-extras --no-extra demo --no-install-project
COPY LICENSE README.md ./
COPY service service
RUN uv sync --no-dev --all-extras --no-extra demo --no-editable

FROM python:${PYTHON}-slim
RUN useradd --uid 10001 --user-group tidewalk \
    && install --directory --owner tidewalk --group tidewalk /var/cache/tidewalk
COPY --from=build /opt/tidewalk /opt/tidewalk
# The engines compile for the CPU that runs them, so at the first start and not here.
ENV PATH=/opt/tidewalk/bin:$PATH NUMBA_CACHE_DIR=/var/cache/tidewalk TIDEWALK_LOG_FORMAT=json
# Mount tidewalk.toml here.
WORKDIR /etc/tidewalk
USER 10001:10001
EXPOSE 6066
ENTRYPOINT ["tidewalk"]
# Off loopback, the worker refuses to start without TIDEWALK_HTTP_TOKEN.
CMD ["serve", "--http-host", "0.0.0.0"]
