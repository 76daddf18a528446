//! Ordered, authenticated streams of messages between oarsman's processes.
