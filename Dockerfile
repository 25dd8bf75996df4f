FROM python:3.11.14-slim-bookworm

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 TIDEGATE_HOME=/data
# For `tidegate backup` and `restore` on PostgreSQL 15.
RUN apt-get update && apt-get install --yes --no-install-recommends postgresql-client && rm -r /var/lib/apt/lists
COPY requirements.txt /source/
RUN pip install --requirement /source/requirements.txt
COPY . /source
RUN pip install --no-deps /source \
    && useradd --system --uid 10001 --no-create-home tidegate \
    && install --directory --owner tidegate --mode 700 /data

USER tidegate
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["tidegate"]
CMD ["up", "--host", "0.0.0.0", "--port", "8000"]
