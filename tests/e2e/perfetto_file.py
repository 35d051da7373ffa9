"""Decodes a Perfetto export with the schema in PyPI's `perfetto`, and asserts the format's rules."""

from collections import defaultdict
from dataclasses import dataclass, field

import pytest


@dataclass
class Slice:
    name: str
    category: str
    track: int
    start: int
    end: int = 0
    arguments: dict = field(default_factory=dict)
    flows: tuple = ()
    flow_ends: tuple = ()


class PerfettoFile:
    def __init__(self, path):
        schema = pytest.importorskip("perfetto.protos.perfetto.trace.perfetto_trace_pb2")
        trace = schema.Trace.FromString(path.read_bytes())
        size = trace.ByteSize()
        trace.DiscardUnknownFields()
        assert trace.ByteSize() == size
        self.tracks, self.slices, self.counters = {}, [], defaultdict(list)
        self.path = []
        interned, events = {}, []
        for packet in trace.packet:
            if packet.sequence_flags & packet.SEQ_INCREMENTAL_STATE_CLEARED:
                interned[packet.trusted_packet_sequence_id] = defaultdict(dict)
            known = interned[packet.trusted_packet_sequence_id]
            for table, entries in packet.interned_data.ListFields():
                for entry in entries:
                    assert entry.iid not in known[table.name]
                    text = entry.str.decode() if hasattr(entry, "str") else None
                    known[table.name][entry.iid] = getattr(entry, "name", text)
            if packet.HasField("track_descriptor"):
                assert packet.track_descriptor.uuid not in self.tracks
                self.tracks[packet.track_descriptor.uuid] = packet.track_descriptor
            if packet.HasField("track_event"):
                assert packet.track_event.track_uuid in self.tracks
                events.append((packet.track_event, self.slice_of(packet, known)))
        self.pair(sorted(events, key=lambda event: event[1].start))

    @staticmethod
    def slice_of(packet, known):
        event = packet.track_event
        arguments = {}
        for note in event.debug_annotations:
            value = getattr(note, note.WhichOneof("value"))
            if note.HasField("string_value_iid"):
                value = known["debug_annotation_string_values"][value]
            arguments[known["debug_annotation_names"][note.name_iid]] = value
        name = known["event_names"][event.name_iid] if event.name_iid else event.name
        category = "".join(known["event_categories"][iid] for iid in event.category_iids)
        flows = tuple(event.flow_ids), tuple(event.terminating_flow_ids)
        return Slice(name, category, event.track_uuid, packet.timestamp, packet.timestamp, arguments, *flows)

    def pair(self, events):
        """As Perfetto does: an end closes the slice that was last begun on its track."""
        stacks = defaultdict(list)
        for event, found in events:
            if event.type == event.TYPE_COUNTER:
                assert self.tracks[found.track].HasField("counter")
                key = self.process_of(found.track), self.tracks[found.track].name
                self.counters[key].append(event.double_counter_value)
            elif event.type == event.TYPE_SLICE_END:
                stacks[found.track].pop().end = found.start
            else:
                (self.path if found.category == "path" else self.slices).append(found)
                if event.type == event.TYPE_SLICE_BEGIN:
                    stacks[found.track].append(found)
        assert not any(stacks.values())

    def process_of(self, track):
        return self.tracks[self.tracks[track].parent_uuid].process.process_name

    def named(self, name):
        return [found for found in self.slices if found.name == name]

    def arrows(self):
        """Each launch with its task."""
        launches = [(flow, found) for found in self.slices for flow in found.flows]
        tasks = [(flow, found) for found in self.slices for flow in found.flow_ends]
        assert len(dict(launches)) == len(launches) == len(tasks)
        by_flow = dict(launches)
        return [(by_flow.pop(flow), task) for flow, task in tasks]
