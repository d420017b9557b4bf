//! Shared watches: one list and one stream serve everybody who follows the same objects.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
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

/// What a feed does after its first list.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Updates {
    Watched,
    /// Nothing, for a command that looks once.
    None,
}

/// The running feeds of one cluster.
#[derive(Default)]
pub(super) struct Feeds(Mutex<HashMap<(Resource, Selection, Updates), Weak<Feed>>>);

impl Feeds {
    /// The feed of the selected objects, which is started if nobody holds it.
    pub(super) fn get(
        &self,
        api: &Arc<Api>,
        resource: &Resource,
        selection: &Selection,
        updates: Updates,
    ) -> Arc<Feed> {
        let mut feeds = self.0.lock();
        let shared = feeds
            .entry((resource.clone(), selection.clone(), updates))
            .or_default();
        if let Some(feed) = shared.upgrade() {
            return feed;
        }
        let (sender, view) = watch::channel(View::default());
        let watcher = Watcher::new(api.clone(), resource.clone(), selection.clone(), sender);
        let task = match updates {
            Updates::Watched => tokio::spawn(watcher.run()),
            Updates::None => tokio::spawn(watcher.list_once()),
        };
        let feed = Arc::new(Feed {
            view,
            task: task.abort_handle(),
        });
        *shared = Arc::downgrade(&feed);
        feed
    }
}
