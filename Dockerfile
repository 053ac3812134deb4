# Serves the exported model that is mounted at /model.onnx. docs/serve.md has the commands.
FROM python:3.11-slim AS build
COPY pyproject.toml README.md LICENSE /afield/
COPY docker /afield/docker
COPY src /afield/src
RUN /afield/docker/install.sh /opt/afield

FROM python:3.11-slim
COPY --from=build /opt/afield /opt/afield
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["/opt/afield/bin/afield", "serve", "/model.onnx", "--host", "0.0.0.0"]
