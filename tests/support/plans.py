"""What prefixd says about a response."""

from tests.support.running import RunningProxy, eventually


def reset(response):
    return response.headers["x-prefixd-reset"]


def edits(response):
    return set(response.headers["x-prefixd-edits"].split(",")) - {"none"}


def conversation(response):
    return response.headers["x-prefixd-conversation"]


def epoch(response):
    return response.headers["x-prefixd-epoch"]


def report(proxy, response):
    """The call's report. By the time that it can be read, the turn is in the store too."""
    path = f"/prefixd/v1/plans/{response.headers['x-prefixd-plan']}"

    def read():
        if isinstance(proxy, RunningProxy):
            proxy.flush()
        found = proxy.http.get(path)
        return found.is_success and found.json()

    return eventually(read, "The report")
