"""Access to the Docker engine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound
from requests import RequestException

from ...model.errors import FabriclabError

OUR_IMAGE_LABEL = "fabriclab.image"
_DEFAULT_HOST = "unix:///var/run/docker.sock"
_TIMEOUT_SECONDS = 600


@contextmanager
def engine() -> Iterator[docker.DockerClient]:
    """Connect to the engine that DOCKER_HOST names. Like containerlab, ignore Docker's contexts."""
    environment = os.environ | {"DOCKER_HOST": os.environ.get("DOCKER_HOST") or _DEFAULT_HOST}
    try:
        client = docker.from_env(timeout=_TIMEOUT_SECONDS, environment=environment)
    except DockerException as error:
        raise FabriclabError(f"the Docker engine does not answer: {error}") from error
    try:
        yield client
    except DockerException as error:
        raise FabriclabError(f"Docker: {getattr(error, 'explanation', None) or error}") from error
    except RequestException as error:
        raise FabriclabError(f"the Docker engine stopped answering: {error}") from error
    finally:
        client.close()


def lab_containers(client: docker.DockerClient, lab: str) -> dict[str, Any]:
    """A lab's containers by node name, whether they are running or not."""
    found = client.containers.list(all=True, filters={"label": f"containerlab={lab}"}, ignore_removed=True)
    return {container.labels["clab-node-name"]: container for container in found}


def is_our_image(client: docker.DockerClient, image: str) -> bool:
    """Whether the image is on this machine and was built by `fabriclab image`."""
    try:
        return OUR_IMAGE_LABEL in client.images.get(image).labels
    except ImageNotFound:
        return False
