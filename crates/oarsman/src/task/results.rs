//! The results of a map, as iterators.

use std::collections::BTreeMap;
use std::io::Write;
use std::marker::PhantomData;

use oarsman_model::{JobId, Span, Stream, TaskIndex, task_number};

use super::Task;
use super::feed::Feed;
use crate::{Collector, Delivery, Error, ErrorKind, FunctionJob, Result};

/// Values that wait for their turn beyond this are dropped, and read from the ledger when it comes.
const MOST_WAITING: usize = 32 << 20;

/// A result for each input, in their order. A task's failure is an error of the kind [`ErrorKind::TaskFailed`], and the
/// others follow it. Any other error is the last item.
pub struct Results<T> {
    job: FunctionJob,
    feed: Option<Feed>,
    collector: Collector,
    waiting: BTreeMap<TaskIndex, Delivery>,
    waiting_bytes: usize,
    /// The tasks that are being handed out, and their values from `offset` on, or their one error.
    current: Span,
    values: Vec<u8>,
    offset: usize,
    error: Option<Error>,
    is_over: bool,
    task: PhantomData<fn() -> T>,
}

/// Results as they come, each with the place of its input, counted from 0.
pub struct Unordered<T>(Results<T>);

impl<T: Task> Results<T> {
    pub(super) fn new(job: FunctionJob, feed: Option<Feed>) -> Self {
        let (waiting, waiting_bytes, current, values, offset, error, is_over, task) = Default::default();
        Self {
            collector: job.collector(),
            job,
            feed,
            waiting,
            waiting_bytes,
            current,
            values,
            offset,
            error,
            is_over,
            task,
        }
    }

    pub fn job(&self) -> JobId {
        self.job.id
    }

    pub fn unordered(self) -> Unordered<T> {
        Unordered(self)
    }

    #[inline]
    fn next_result(&mut self, in_order: bool) -> Option<(usize, Result<T::Output>)> {
        if self.current.is_empty() {
            if self.is_over {
                return None;
            }
            let outcome = self.advance(in_order);
            self.is_over = outcome.is_err() || self.current.is_empty();
            if let Err(error) = outcome {
                self.current.start = self.current.end;
                return Some((self.current.end as usize, Err(error)));
            }
        }
        let task = self.current.next()?;
        let failure = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::TaskFailed, format!("task {}: {cause}", task_number(task)))
        };
        let result = match (&self.error, postcard::take_from_bytes(&self.values[self.offset..])) {
            (None, Ok((output, rest))) => {
                self.offset = self.values.len() - rest.len();
                Ok(output)
            }
            (None, Err(error)) => Err(failure(&format_args!("its result cannot be decoded: {error}"))),
            (Some(error), _) => Err(failure(error)),
        };
        Some((task as usize, result))
    }

    /// Leaves `current` empty at the end.
    #[cold]
    fn advance(&mut self, in_order: bool) -> Result<()> {
        let first_waiting = self.waiting.keys().next().copied().unwrap_or(TaskIndex::MAX);
        self.collector.release(|collector| collector.first_pending().min(first_waiting))?;
        let delivery = loop {
            if let Some(entry) =
                self.waiting.first_entry().filter(|entry| !in_order || *entry.key() <= self.current.end)
            {
                break entry.remove();
            }
            let Some(deliveries) = self.collector.next(print)? else {
                return self.feed.as_ref().map_or(Ok(()), Feed::wait_until_stored);
            };
            if deliveries.is_empty()
                && let Some(failure) = self.feed.as_ref().and_then(Feed::send_failure)
            {
                return Err(failure);
            }
            for mut delivery in deliveries {
                if let Delivery::Succeeded(result) = &mut delivery {
                    (result.stdout, result.stderr) = Default::default();
                    if self.waiting_bytes > MOST_WAITING {
                        result.value.tail = Vec::new();
                    }
                    self.waiting_bytes += result.value.tail.len();
                }
                self.waiting.insert(delivery.tasks().start, delivery);
            }
        };
        (self.current, self.offset) = (delivery.tasks(), 0);
        self.feed.iter().for_each(|feed| feed.consumed(self.current.len() as u32));
        self.values.clear();
        self.error = match &delivery {
            Delivery::Succeeded(result) => {
                self.waiting_bytes -= result.value.tail.len();
                self.collector.value_of(result, |bytes| self.values.write_all(bytes)).map(|()| None)?
            }
            Delivery::Failed(result) => Some(Error::new(ErrorKind::TaskFailed, Delivery::cause(result))),
            Delivery::Cancelled(_) => Some(Error::new(ErrorKind::TaskFailed, "cancelled")),
        };
        Ok(())
    }
}

fn print(stream: Stream, bytes: &[u8]) {
    drop(if stream == Stream::STDOUT {
        std::io::stdout().write_all(bytes)
    } else {
        std::io::stderr().write_all(bytes)
    });
}

impl<T: Task> Iterator for Results<T> {
    type Item = Result<T::Output>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.next_result(true).map(|(_, result)| result)
    }
}

impl<T: Task> Iterator for Unordered<T> {
    type Item = (usize, Result<T::Output>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next_result(false)
    }
}

impl<T> Drop for Results<T> {
    fn drop(&mut self) {
        self.feed.iter().for_each(Feed::stop);
        self.job.close();
        // The sender shares the head, which cleans up only when the last lets go of it.
        self.feed.iter().filter(|_| self.job.is_embedded()).for_each(|feed| drop(feed.wait_until_stored()));
    }
}
