pub(crate) struct Work;
