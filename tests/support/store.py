"""This folder's store, as tests look at it and fill it."""

from contextlib import closing

from ado.tracking.location import locate
from ado.tracking.publisher import Publisher, open_store


def store():
    return open_store(locate())


def save(record, files=None, plots=True):
    with closing(Publisher()) as publisher:
        publisher.save(record, files, plots)
    return record


def tags(run_id):
    return store().client.get(run_id).data.tags


def read(run_id, path):
    client = store().client
    return client.read(client.get(run_id), path)
