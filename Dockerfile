FROM python:3.11-slim
COPY pyproject.toml README.md constraints.txt /source/
COPY service /source/service
RUN pip install --no-cache-dir -c /source/constraints.txt /source && rm -r /source && useradd --create-home --uid 10001 streamfit
USER 10001
ENTRYPOINT ["streamfit"]
