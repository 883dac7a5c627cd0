"""OAuth for small_client.py."""

import http.client
import json
import re
import threading
from contextlib import nullcontext
from urllib.parse import parse_qsl, urlencode, urlsplit

REDIRECT_URI = "http://127.0.0.1/never-opened"


def fetch(url, body=None):
    """Send a request, and return its response and its JSON."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request("POST" if body else "GET", f"{parts.path}?{parts.query}", body)
    response = connection.getresponse()
    return response, json.loads(response.read())


class Login:
    def __init__(self, defect):
        self.defect = defect
        self.lock = nullcontext() if defect == "unlocked-refresh" else threading.Lock()
        self.issuer = None
        self.access_token = None
        self.refresh_token = None

    def renew(self, challenge, refused_token):
        """Get a new access token after a 401, unless another request has got one meanwhile."""
        with self.lock:
            if self.access_token != refused_token and self.defect != "unlocked-refresh":
                return
            if self.access_token and self.defect == "logs-in-once":
                return

            _, resource = fetch(re.search('resource_metadata="([^"]+)"', challenge)[1])
            issuer = resource["authorization_servers"][0]
            is_same_issuer = issuer == self.issuer or self.defect == "trusts-any-issuer"
            may_refresh = self.refresh_token and is_same_issuer and self.defect != "never-refreshes"

            _, endpoints = fetch(f"{issuer}/.well-known/oauth-authorization-server")
            if not may_refresh or not self.redeem(endpoints, refresh_token=self.refresh_token):
                self.log_in(endpoints)
            self.issuer = issuer

    def log_in(self, endpoints):
        fetch(endpoints["registration_endpoint"], json.dumps({"redirect_uris": [REDIRECT_URI]}))
        response, _ = fetch(f"{endpoints['authorization_endpoint']}?redirect_uri={REDIRECT_URI}")
        query = dict(parse_qsl(urlsplit(response.getheader("location")).query))
        self.redeem(endpoints, code=query["code"])

    def redeem(self, endpoints, **grant):
        response, tokens = fetch(endpoints["token_endpoint"], urlencode(grant))
        if response.status != 200:
            return False
        self.access_token = tokens["access_token"]
        if self.defect != "keeps-refresh-token" or not self.refresh_token:
            self.refresh_token = tokens["refresh_token"]
        return True
