//! Shared watches: one list and one stream serve everybody who follows the same objects.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{sync::watch, task::AbortHandle};

use super::{
    api::Api,
    resource::{Resource, Selection},
    watch::{View, Watcher},
};

/// A list that is kept current for as long as somebody holds it.
pub(crate) struct Feed {
    pub(crate) view: watch::Receiver<View>,
    task: AbortHandle,
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The running feeds of one cluster.
#[derive(Default)]
pub(super) struct Feeds {
    running: Mutex<HashMap<(Resource, Selection), Weak<Feed>>>,
    /// Whether new feeds stay as their first list has left them.
    pub(super) only_list: AtomicBool,
}

impl Feeds {
    /// The feed of the selected objects, which is started if nobody holds it.
    pub(super) fn get(
        &self,
        api: &Arc<Api>,
        resource: &Resource,
        selection: &Selection,
    ) -> Arc<Feed> {
        let mut feeds = self.running.lock();
        let shared = feeds
            .entry((resource.clone(), selection.clone()))
            .or_default();
        if let Some(feed) = shared.upgrade() {
            return feed;
        }
        let (sender, view) = watch::channel(View::default());
        let watcher = Watcher::new(api.clone(), resource.clone(), selection.clone(), sender);
        let task = match self.only_list.load(Ordering::Relaxed) {
            true => tokio::spawn(watcher.list_once()),
            false => tokio::spawn(watcher.run()),
        };
        let feed = Arc::new(Feed {
            view,
            task: task.abort_handle(),
        });
        *shared = Arc::downgrade(&feed);
        feed
    }
}
