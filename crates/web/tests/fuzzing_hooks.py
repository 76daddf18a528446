"""Keeps made-up requests from making the head run or call anything, or from waiting for ever."""

import schemathesis


@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict):
        case.body.pop("webhook", None)
        if case.path == "/api/v1/sites/{name}":
            case.body["paused"] = True
    if isinstance(case.query, dict):
        case.query.pop("follow", None)
