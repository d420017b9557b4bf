//! Helpers for results that keep coming.

use futures::{StreamExt, future::select_all, stream::BoxStream};
use tokio::sync::{mpsc, watch};

use crate::{error::Error, kube::View};

/// What `producer` sends. It runs while the stream is polled, and ends when the stream is dropped.
pub(super) fn produce<T: Send + 'static, F: Future<Output = ()> + Send + 'static>(
    producer: impl FnOnce(mpsc::Sender<T>) -> F,
) -> BoxStream<'static, T> {
    let (sender, mut receiver) = mpsc::channel(64);
    let work = futures::stream::once(producer(sender)).filter_map(|()| async { None });
    futures::stream::select(
        futures::stream::poll_fn(move |cx| receiver.poll_recv(cx)),
        work,
    )
    .boxed()
}

/// Waits until one of the feeds, which the caller must hold, has news. There is at least one.
pub(super) async fn any_change(views: &mut [watch::Receiver<View>]) {
    let _ = select_all(views.iter_mut().map(|view| Box::pin(view.changed()))).await;
}

/// The server's own words, without the client's wrapping.
pub(crate) fn refusal(error: kube::Error) -> Error {
    match error {
        kube::Error::Api(status) => Error::new(&status.message),
        other => Error::new(other),
    }
}
