FROM python:3.11-slim AS build
RUN python -m venv /opt/hub
COPY constraints.txt pyproject.toml README.md LICENSE /source/
COPY hub /source/hub
COPY migrations /source/migrations
COPY examples /source/examples
RUN /opt/hub/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source \
    # Only the sandbox needs these, and nothing is installed later.
    && /opt/hub/bin/pip uninstall --yes py-rattler psutil setuptools pip \
    && rm -r /opt/hub/lib/python*/site-packages/hub/examples

FROM python:3.11-slim
COPY --from=build /opt/hub /opt/hub
ENV PATH=/opt/hub/bin:$PATH PYTHONUNBUFFERED=1
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 9443 8080
ENTRYPOINT ["hub"]
CMD ["serve"]
