//! The rules for large content and for snapshots.

use std::slice;

use super::{append, creation, new_owner, put, with};
use crate::store::{ContentStore, Record, Result, Store, StoredContent, Write};

/// Content is kept for as long as any task that wrote it is.
pub(super) async fn run(store: &dyn Store, contents: &dyn ContentStore) -> Result<()> {
    let content = StoredContent { digest: "d1".into(), text: r#""é \u0000 '""#.into() };
    let with_content =
        |write| with(write, |it: &mut Write| it.extras.contents = vec![content.clone(); 2]);
    let first = put(store, with_content(creation(&new_owner()))).await?;
    let first = put(store, with_content(append(&first))).await?;
    let second = put(store, with_content(creation(&first.owner))).await?;
    assert_eq!(contents.contents(&["d0", "d1"]).await?, slice::from_ref(&content));

    let Some(eraser) = store.eraser() else { return Ok(()) };
    eraser.erase(&[first.id], false).await?;
    assert_eq!(contents.contents(&["d1"]).await?, [content]);
    eraser.erase(&[second.id], false).await?;
    assert_eq!(contents.contents(&["d1"]).await?, []);
    Ok(())
}

/// A store that keeps snapshots gives the latest, and the records after it.
pub(super) async fn snapshots(store: &dyn Store) -> Result<()> {
    let mut row = put(store, creation(&new_owner())).await?;
    assert_eq!(store.log_from_snapshot(&row.id).await?, []);
    for snapshot in ["old", "new"] {
        let write = with(append(&row), |it| it.extras.snapshot = Some(snapshot.into()));
        row = put(store, write).await?;
    }
    let last = with(append(&row), |it| it.row.seq = row.seq);
    put(store, last.clone()).await?;
    let expected = [Record { position: 3, seq: 3, body: "new".into() }, last.record()];
    let log = store.log_from_snapshot(&row.id).await?;
    assert!(log.is_empty() || log == expected, "{log:?}");

    if let Some(eraser) = store.eraser() {
        eraser.erase(slice::from_ref(&row.id), false).await?;
        assert_eq!(store.log_from_snapshot(&row.id).await?, []);
    }
    Ok(())
}
