"""An SMTP relay that prints each message as Python's own parser reads it, as a line of JSON.

Arguments: the port, and `none`, `starttls` or `implicit`. With TLS it wants a password.
"""

import asyncio
import email
import email.policy
import json
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult

port, tls = int(sys.argv[1]), sys.argv[2]
seen = set()


class Handler:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("unknown"):
            return "550 5.1.1 No such user"
        if address.startswith("later") and address not in seen:
            seen.add(address)
            return "451 4.7.1 Greylisted"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        if message["subject"] == "Spam":
            return "554 5.7.1 That is spam"
        report = {"from": envelope.mail_from, "recipients": envelope.rcpt_tos, "subject": message["subject"]}
        for name in ("to", "cc", "bcc", "reply-to"):
            if name in message:
                report[name] = [[each.display_name, each.addr_spec] for each in message[name].addresses]
        report["parts"] = [describe(part) for part in message.walk()]
        print(json.dumps(report), flush=True)
        return "250 OK"


def describe(part):
    if part.is_multipart():
        return part.get_content_type()
    if part.get_filename():
        contents = part.get_payload(decode=True)
        assert contents == bytes(place % 256 for place in range(len(contents)))
        return [part.get_content_type(), part.get_filename(), len(contents), part["content-id"]]
    return [part.get_content_type(), part.get_content().replace("\r\n", "\n").rstrip("\n")]


def authenticate(server, session, envelope, mechanism, credentials):
    return AuthResult(success=(credentials.login, credentials.password) == (b"gale", b"secret"), handled=False)


async def main():
    context, settings = None, {}
    if tls != "none":
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain("server.pem", "server.key")
        settings = {"authenticator": authenticate, "auth_required": True, "auth_require_tls": tls == "starttls"}
    if tls == "starttls":
        settings |= {"tls_context": context, "require_starttls": True}
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(Handler(), hostname="relay", **settings),
        sys.argv[3] if len(sys.argv) > 3 else "127.0.0.1",
        port,
        ssl=context if tls == "implicit" else None,
    )
    print("ready", flush=True)
    await server.serve_forever()


asyncio.run(main())
