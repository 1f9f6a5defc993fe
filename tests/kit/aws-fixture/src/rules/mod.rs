//! Rules that hold for both AWS provisioners.

mod claim_tags;
mod lag;
mod places;
mod restores;
mod sharing;
mod upgrade;

use aws_simulator::Fault;
use serde_json::Value;
use testbed::{Kind, Replica, eventually, merged, text, until};

use crate::{AwsFixture, Service};

/// Exports each rule and makes a test of it. One that is not listed is reported as dead code.
macro_rules! rules {
    ($($module:ident: $($rule:ident),+;)+) => {
        $(pub use $module::{$($rule),+};)+

        /// Defines a test of each shared rule for a `Service`.
        #[macro_export]
        macro_rules! shared_rules {
            ($service:ty) => {$($(
                #[tokio::test]
                async fn $rule() {
                    $crate::rules::$rule::<$service>().await;
                }
            )+)+};
        }
    };
}

rules! {
    claim_tags:
        a_claim_fills_in_only_the_listed_tags_that_nobody_else_sets,
        an_edit_of_a_claim_reaches_its_tags_whatever_is_killed;
    lag:
        storage_that_shows_late_is_removed_within_20_seconds_of_showing;
    places:
        work_waits_while_the_credentials_are_another_accounts,
        work_waits_while_the_region_is_another,
        work_waits_while_the_class_secret_is_another_accounts,
        entries_and_pvs_record_where_they_were_made,
        without_sts_claims_bind_and_are_deleted_and_only_the_region_is_recorded,
        a_pv_that_records_no_place_waits_for_the_region_that_it_shows,
        a_pv_that_records_no_place_says_so_if_its_storage_is_not_found,
        a_clean_up_that_records_no_account_says_so_if_its_storage_is_not_found,
        a_deletion_waits_if_a_running_replica_gets_another_accounts_credentials,
        a_deletion_waits_if_sts_cannot_say_whose_the_new_credentials_are,
        a_pv_never_records_the_account_of_former_credentials,
        a_replay_that_records_no_account_names_the_storage_that_it_gives_up,
        a_pv_of_a_closed_account_is_let_go_by_retaining_and_deleting_it;
    restores:
        storage_that_was_used_after_the_snapshot_is_adopted_or_kept;
    sharing:
        storage_outlives_a_released_pv_while_a_retained_one_is_bound_to_it,
        a_pv_of_another_provisioner_keeps_the_storage_too,
        so_does_a_pv_that_is_made_while_the_delete_is_throttled,
        if_all_pvs_say_delete_the_last_one_deletes_the_storage,
        pvs_that_are_released_together_do_not_leave_the_storage_to_each_other,
        a_deletion_costs_no_listing_of_pvs;
    upgrade:
        the_journal_leases_and_pvs_of_the_first_release_are_carried_on;
}

const QUICK: [&str; 2] = ["--visibility-lag=2s", "--retry-interval-max=200ms"];

/// What became of some storage.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Bound,
    Unresolved,
    Deleted,
}

impl<S: Service> AwsFixture<S> {
    async fn run(&self) -> Replica {
        self.start(&QUICK).await
    }

    /// Makes a claim and a class for it alone, and returns the name that its PV will have.
    async fn order(&self, name: &str, class: Value, claim: Value) -> String {
        let class_name = format!("{}-{name}", self.name());
        self.class(&class_name, self.name(), merged(S::class(), class)).await;
        self.claim(name, &class_name, claim).await
    }

    /// Like [`order`](Self::order), but the create is never answered, so the entry gets no storage
    /// id. Returns that id.
    async fn order_unanswered(&self, name: &str, class: Value, claim: Value) -> String {
        self.aws.inject(S::CREATE, Fault::hold_reply().times(1));
        self.made_for(&self.order(name, class, claim).await).await
    }

    /// Waits until there has been storage for a PV, and returns the first.
    async fn made_for(&self, pv: &str) -> String {
        let first = async || S::ever_made_for(&self.aws, pv).into_iter().next();
        eventually(&format!("storage for {pv}"), first).await
    }

    /// Waits until the entry for a PV has a storage id, and returns it.
    async fn journaled(&self, pv: &str) -> String {
        let id = self.made_for(pv).await;
        let has_id = |entry: &Value| entry["checkpoint"]["storageId"] == id;
        until("the id in the journal", async || self.journal().await.iter().any(has_id)).await;
        id
    }

    /// Waits until a claim is Bound, and returns its storage's id.
    async fn storage_of(&self, claim: &str) -> String {
        text(&self.bound(claim).await["spec"]["csi"]["volumeHandle"]).into()
    }

    async fn storage_gone(&self, id: &str) {
        let is_gone = async || S::existing(&self.aws).iter().all(|other| other != id);
        until(&format!("{id} to go"), is_gone).await;
    }

    /// Waits until storage has met one fate or another.
    async fn fate(&self, id: &str) -> Fate {
        let binds = |pv: &Value| {
            pv["spec"]["csi"]["volumeHandle"] == id && pv["status"]["phase"] == "Bound"
        };
        let reports = |entry: &Value| {
            entry["state"] == "unresolved" && entry["checkpoint"]["storageId"] == id
        };
        eventually(&format!("the fate of {id}"), async || {
            if self.deletes_of(id) > 0 {
                Some(Fate::Deleted)
            } else if self.list(Kind::VOLUME).await.iter().any(binds) {
                Some(Fate::Bound)
            } else {
                self.journal().await.iter().any(reports).then_some(Fate::Unresolved)
            }
        })
        .await
    }
}
