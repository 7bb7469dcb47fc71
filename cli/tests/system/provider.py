"""An OpenID Connect provider, with a new key at each start. Its argument is the port.

oidc-provider-mock does not check PKCE, so this does.
"""

import base64
import hashlib
import logging
import os
import sys

import flask
import oidc_provider_mock
from werkzeug.serving import make_server

logging.getLogger("werkzeug").setLevel(logging.WARNING)
os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"
app = oidc_provider_mock.app(require_client_registration=False, require_nonce=True)
challenges = set()


@app.before_request
def require_pkce():
    request = flask.request
    if request.path == "/oauth2/authorize":
        assert request.args["code_challenge_method"] == "S256"
        challenges.add(request.args["code_challenge"])
    elif request.path == "/oauth2/token":
        digest = hashlib.sha256(request.form["code_verifier"].encode()).digest()
        assert base64.urlsafe_b64encode(digest).decode().rstrip("=") in challenges
        assert (request.authorization.username, request.authorization.password) == ("gale", "secret")


server = make_server("127.0.0.1", int(sys.argv[1]), app, threaded=True)
print("ready", flush=True)
server.serve_forever()
