//! `kill -9` during and between model calls and tool calls, and while an approval is pending.
//!
//! The model and the shop hand over their requests in order, and each test takes exactly those that
//! it expects. So a call that was made twice shows as a wrong request, or as one left over.

use axum::http::StatusCode;
use taskhold::model::TaskState;

use super::{
    assert_says,
    mcp::{BUY_TEA, PRICE},
    shop::Shop,
};
use crate::support::{
    eventually,
    inspect::{assembled, history, replay},
};

#[tokio::test]
async fn a_task_that_is_killed_at_every_stage_repeats_no_finished_call() {
    let (mut rig, mut shop) = Shop::rig("approve = ['buy']").await;
    let task = rig.client.start("Buy tea").await;

    // During a model call, before its first byte.
    let lost = rig.model.next().await;
    rig = rig.crash().await;
    let again = rig.model.next().await;
    assert_eq!(again.body, lost.body);

    // Between a model call and its tool call: this process has yet to greet the shop.
    shop.stall_handshake();
    again.call(&[PRICE]);
    let handshake = shop.any().await;
    assert_eq!(handshake.request["method"], "initialize");
    rig = rig.crash().await;
    shop.next("price").await.give("3");

    // Between a tool call and the next model call.
    rig.model.next().await.respond((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "200")]));
    rig = rig.crash().await;
    let prompt = rig.model.next().await;
    assert_eq!(prompt.results(), ["3"]);
    prompt.call(&[BUY_TEA]);

    // While an approval is pending.
    let asking = rig.ends(&task, TaskState::InputRequired).await;
    rig = rig.crash().await;
    assert_eq!(rig.client.get(&task.id).await.unwrap(), asking);
    shop.assert_idle();
    let question = rig.reply(&task, "yes").await;
    shop.next("buy").await.give("Bought");

    // During a model call, with half of the answer on disk.
    let _lost = rig.model.next().await.begin().text("Your cof");
    let is_saved = async || rig.client.get(&task.id).await.unwrap().artifact("answer").map(drop);
    eventually("the first words are saved", is_saved).await;
    rig = rig.crash().await;
    let prompt = rig.model.next().await;
    assert_eq!(prompt.results(), ["3", "Bought"]);
    prompt.say("Your tea cost 3");

    assert_eq!(rig.answer(&task).await, "Your tea cost 3");
    assert_eq!(assembled(&replay(&rig.client, &task.id).await, "answer"), "Your tea cost 3");
    let task = rig.ends(&task, TaskState::Completed).await;
    let told = ["Buy tea", "Calling shop_price", &question, "yes", "Calling shop_buy"];
    assert_eq!(history(&task), told);
    assert_eq!(task.metadata["usage"]["totalTokens"], 3 * 13);
    shop.assert_idle();
}

#[tokio::test]
async fn an_interrupted_call_is_repeated_if_its_tool_is_marked() {
    for (marks, tool) in
        [("read_only = ['label']", "label"), ("idempotent = ['label']", "label"), ("", "price")]
    {
        let (mut rig, mut shop) = Shop::rig(marks).await;
        let task = rig.client.start("Shop").await;
        rig.model.next().await.call(&[(&format!("shop_{tool}"), r#"{"n":1}"#)]);
        let lost = shop.next(tool).await;
        rig = rig.crash().await;
        let again = shop.next(tool).await;
        assert_eq!(again.arguments(), lost.arguments());
        again.give("3");
        assert_eq!(rig.results(&task).await, ["3"], "{marks}");
        shop.assert_idle();
    }
}

#[tokio::test]
async fn any_other_interrupted_call_has_an_unknown_outcome_even_if_it_was_approved() {
    let (mut rig, mut shop) = Shop::rig("approve = ['buy']").await;
    let task = rig.client.start("Shop").await;
    rig.model.next().await.call(&[BUY_TEA]);
    rig.reply(&task, "yes").await;
    let _lost = shop.next("buy").await;
    rig = rig.crash().await;
    assert_says(&rig.results(&task).await[0], "outcome is unknown");
    shop.assert_idle();
}

#[tokio::test]
async fn a_pending_approval_outlasts_the_rule_that_asked_for_it() {
    let (mut rig, shop) = Shop::rig("approve = ['buy']").await;
    let task = rig.client.start("Shop").await;
    rig.model.next().await.call(&[BUY_TEA]);
    rig.ends(&task, TaskState::InputRequired).await;
    rig.config = rig.config.replace("approve = ['buy']", "");
    rig = rig.crash().await;
    rig.reply(&task, "no").await;
    assert_says(&rig.results(&task).await[0], "did not approve");
    shop.assert_idle();
}
