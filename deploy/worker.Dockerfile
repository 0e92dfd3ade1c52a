# A Python worker with the example agent. For your own, replace refund.py and add its requirements.

FROM python:3.13-slim
COPY python /src/python
RUN pip install --no-cache-dir "/src/python[uvicorn]"
USER 10001
WORKDIR /app
COPY python/examples/refund.py .

EXPOSE 9000
CMD ["uvicorn", "refund:app", "--host", "0.0.0.0", "--port", "9000", "--timeout-graceful-shutdown", "30"]
