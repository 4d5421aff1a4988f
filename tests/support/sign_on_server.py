"""Serves oidc-provider-mock on a free port, which it prints."""

import os
import re

import oidc_provider_mock
from werkzeug.serving import make_server

os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"
app = oidc_provider_mock.app(require_nonce=True)


@app.after_request
def without_style_sheet(response):
    """Its pages link to one on another host."""
    if response.mimetype == "text/html":
        response.set_data(re.sub(rb"(?s)<link.*?>", b"", response.get_data()))
    return response


server = make_server("127.0.0.1", 0, app, threaded=True)
print(server.server_port, flush=True)
server.serve_forever()
