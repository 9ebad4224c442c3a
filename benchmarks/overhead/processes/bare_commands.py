"""The floor for a driver of any language: it answers each message, unread, with one command."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from benchmarks.overhead.processes import announce
from freespeed_client.v1 import speed_control_pb2 as pb

_COMMAND = pb.StreamCommandsResponse(
    command=pb.Command(sequence=1, episode=1, action=[0.1] * 7, stride=1, valid_for=0.2, rate=1)
).SerializeToString()


if __name__ == "__main__":
    answer = grpc.stream_stream_rpc_method_handler(lambda got, _: (_COMMAND for _ in got))
    service = pb.DESCRIPTOR.services_by_name["SpeedControl"].full_name
    handler = grpc.method_handlers_generic_handler(service, {"StreamCommands": answer})
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    announce(port)
    server.wait_for_termination()
