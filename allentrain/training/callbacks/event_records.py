"""The records of TensorBoard's event files, made with tensorboardX.

Its `SummaryWriter` is not used: `flush` leaves events in a queue, so a checkpoint could not tell what is on disk, and
two writers made in the same second overwrite each other's file.
"""

import struct
import time
from collections.abc import Iterable
from textwrap import indent
from typing import Any

from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.graph_pb2 import GraphDef
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from allentrain.training.callbacks.entries import Entries, Entry, Histogram, Picture
from allentrain.training.callbacks.model_graph import GraphNode

# TensorBoard reads this as a hint of which TensorFlow wrote the graph. It is the one that torch's own writer gives.
_GRAPH_PRODUCER = 22
_PNG_SIZE_OFFSET = 16


def of_start(step: int) -> bytes:
    """The head of a file. It tells a TensorBoard that is watching to forget what it has read of later steps."""
    return _record(file_version="brain.Event:2") + _record(step=step + 1, session_log={"status": SessionLog.START})


def of_entries(entries: Entries, step: int) -> bytes:
    return _record(step=step, summary=Summary(value=[_value(name, entry) for name, entry in entries.items()]))


def of_graph(nodes: Iterable[GraphNode]) -> bytes:
    graph = GraphDef(versions={"producer": _GRAPH_PRODUCER})
    for node in nodes:
        added = graph.node.add(name=node.name, op=node.operation, input=node.inputs)
        if node.shape is not None:
            added.attr["_output_shapes"].list.shape.add(dim=[{"size": size} for size in node.shape])
    return _record(graph_def=graph.SerializeToString())


def _value(name: str, entry: Entry) -> Any:
    if isinstance(entry, Histogram):
        histogram = summary.histogram_raw(
            name,
            min=entry.edges[0],
            max=entry.edges[-1],
            num=sum(entry.counts),
            sum=entry.total,
            sum_squares=entry.total_of_squares,
            bucket_limits=entry.edges[1:],
            bucket_counts=entry.counts,
        )
        return histogram.value[0]
    if isinstance(entry, Picture):
        width, height = struct.unpack_from(">II", entry.png, _PNG_SIZE_OFFSET)
        return Summary.Value(tag=name, image={"width": width, "height": height, "encoded_image_string": entry.png})
    if isinstance(entry, str):
        # TensorBoard renders text as Markdown, in which only an indented block is left as it is.
        encodable = entry.encode(errors="backslashreplace").decode()
        return summary.text(name, indent(encodable, "    ")).value[0]
    # Not summary.scalar, which would give two labels that differ in punctuation the same tag.
    return Summary.Value(tag=name, simple_value=entry)


def _record(**fields: Any) -> bytes:
    event = Event(wall_time=time.time(), **fields).SerializeToString()
    length = struct.pack("<Q", len(event))
    return _with_checksum(length) + _with_checksum(event)


def _with_checksum(part: bytes) -> bytes:
    return part + struct.pack("<I", masked_crc32c(part))
