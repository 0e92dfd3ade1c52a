//! The rules that every [`SearchStore`] must keep.

use std::slice;

use taskhold_protocol::model::{TaskId, TaskState};

use super::{new_owner, put, task, with};
use crate::store::{Filter, Result, Scope, SearchStore, Store};

pub(super) async fn run(store: &dyn Store, search: &dyn SearchStore) -> Result<()> {
    let (owner, mut rows) = (new_owner(), Vec::new());
    for state in [TaskState::Completed, TaskState::Failed] {
        rows.push(put(store, with(task(&owner, state, 0), |it| it.extras.has_words = true)).await?);
    }
    assert_eq!(search.unindexed(10, 1).await?.len(), 1, "the budget should end the notes");
    let notes = search.unindexed(10, 1 << 20).await?;
    assert_eq!(Vec::from_iter(notes.iter().map(|it| &it.task)), [&rows[0].id, &rows[1].id]);
    assert!(notes.iter().all(|it| it.record.as_ref().is_some_and(|(of, _)| *of == owner.tenant)));

    let words = |index: usize, words: &str| (rows[index].id.clone(), words.to_owned());
    let unknown = (TaskId::generate(), "and".to_owned());
    let done = Vec::from_iter(notes.iter().map(|note| note.number));
    search.add_words(&[words(0, "and §1"), words(1, "and café"), unknown], &done).await?;
    search.add_words(&[words(0, "not 7")], &[]).await?;
    assert_eq!(search.unindexed(10, 1 << 20).await?, []);
    assert_eq!(search.words(slice::from_ref(&rows[0].id)).await?[0].1.split(' ').count(), 4);

    let (all, any) = (Scope::default(), Filter::default());
    let failed = Filter { state: Some(TaskState::Failed), ..Filter::default() };
    let find = async |words: &str, filter| {
        let words = Vec::from_iter(words.split(' ').map(String::from));
        search.with_words(&words, &all, filter, 10).await
    };
    assert_eq!(find("and", &any).await?, [rows[1].clone(), rows[0].clone()]);
    assert_eq!(find("and", &failed).await?, rows[1..]);
    assert_eq!(find("and not §1", &any).await?, rows[..1]);
    assert_eq!(find("café 7", &any).await?, []);
    let own = Scope::of_owner(&owner);
    assert_eq!(search.with_id_prefix(&rows[0].id[..35], &own, &any, 10).await?, rows[..1]);
    assert_eq!(search.with_id_prefix("", &own, &failed, 10).await?, rows[1..]);

    if let Some(eraser) = store.eraser() {
        eraser.erase(slice::from_ref(&rows[0].id), false).await?;
        assert_eq!(find("and", &any).await?, rows[1..]);
        assert_eq!(search.words(slice::from_ref(&rows[0].id)).await?, []);
    }
    Ok(())
}
