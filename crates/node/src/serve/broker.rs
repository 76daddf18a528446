//! Takes a head's calls through a broker.

use std::time::Duration;

use oarsman_link::{Broker, BrokerListener, HeadKeys};
use tokio::task::JoinSet;

use crate::head::{self, Notice};
use crate::{HeadHandle, NodeError};

/// A broker that is slower than this to answer does not hold up the head's start.
const FIRST_TRY: Duration = Duration::from_millis(500);

/// Until the result is dropped.
pub(super) async fn take_calls(
    head: &HeadHandle,
    broker: Option<&Broker>,
    keys: &HeadKeys,
) -> Result<JoinSet<()>, NodeError> {
    let mut task = JoinSet::new();
    let Some(broker) = broker else { return Ok(task) };
    let (told, name, head) = (head.clone(), broker.to_string(), head.clone());
    let mut listener = BrokerListener::start(broker.clone(), keys, move |health| {
        told.notify(match health {
            Ok(()) => Notice::Info(format!("taking calls through the broker {name}")),
            Err(error) => Notice::Warning(format!("{error}; trying again")),
        })
    })?;
    _ = tokio::time::timeout(FIRST_TRY, listener.tried()).await;
    task.spawn(async move {
        while let Some(incoming) = listener.accept().await {
            head::accept(&head, Ok(incoming)).await;
        }
    });
    Ok(task)
}
