"""An OTLP collector on OpenTelemetry's own message types, which also reads a page of metrics with Prometheus's parser.

It prints each span that it is sent as a line of JSON, and answers a PUT with the samples in its body.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from prometheus_client.openmetrics.parser import text_string_to_metric_families


def named(attributes):
    return {attribute.key: attribute.value.string_value for attribute in attributes}


class Handler(BaseHTTPRequestHandler):
    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def answer(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_POST(self):
        for resource in ExportTraceServiceRequest.FromString(self.body()).resource_spans:
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                line = {
                    "request": [self.path, self.headers["Content-Type"], self.headers["X-Key"]],
                    "resource": named(resource.resource.attributes),
                    "trace": span.trace_id.hex(),
                    "parent": span.parent_span_id.hex(),
                    "name": span.name,
                    "kind": Span.SpanKind.Name(span.kind),
                    "status": Status.StatusCode.Name(span.status.code),
                    "seconds": [span.start_time_unix_nano / 1e9, span.end_time_unix_nano / 1e9],
                }
                print(json.dumps(line), flush=True)
        self.answer("")

    def do_PUT(self):
        families = text_string_to_metric_families(self.body().decode())
        self.answer(json.dumps({sample.name: sample.value for family in families for sample in family.samples}))

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("ready", flush=True)
server.serve_forever()
