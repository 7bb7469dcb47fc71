//! Transfers between accounts. Each leaves a receipt, so the end shows which of them happened.

use std::collections::HashMap;
use std::sync::Mutex;

use super::client::{Client, Failure, Outcome, padded, put};

const ACCOUNTS: usize = 10;

#[derive(Default)]
pub struct Bank(Mutex<Vec<Transfer>>);

struct Transfer {
    from: usize,
    to: usize,
    amount: i64,
    /// `None` while it is in doubt.
    has_happened: Option<bool>,
}

impl Bank {
    /// Accounts start at zero, and may be overdrawn.
    pub async fn transfer(&self, client: &Client, random: &mut fastrand::Rng) -> Outcome<()> {
        let (from, amount) = (random.usize(..ACCOUNTS), random.i64(1..100));
        let to = (from + random.usize(1..ACCOUNTS)) % ACCOUNTS;
        let (transaction, mut writes) = (client.begin().await?, Vec::new());
        for (account, change) in [(from, -amount), (to, amount)] {
            let balance = client.get("Account", &account.to_string(), Some(&transaction)).await?;
            writes.push(put("Account", &account.to_string(), balance.unwrap_or(0) + change));
        }
        let number = {
            let mut transfers = self.0.lock().unwrap();
            transfers.push(Transfer { from, to, amount, has_happened: None });
            transfers.len() - 1
        };
        writes.push(padded(put("Receipt", &format!("{:x}", random.u64(..)), number as i64), 1000, random));
        let outcome = client.commit(writes, Some(&transaction)).await;
        if !matches!(outcome, Err(Failure::Unknown)) {
            self.0.lock().unwrap()[number].has_happened = Some(outcome.is_ok());
        }
        outcome
    }

    pub async fn audit(client: &Client) -> Outcome<()> {
        let accounts = client.all("Account").await?;
        assert!(accounts.is_sorted_by_key(|(_, balance)| *balance), "the index is wrong: {accounts:?}");
        assert_eq!(accounts.iter().map(|(_, balance)| balance).sum::<i64>(), 0, "{accounts:?}");
        Ok(())
    }

    pub async fn check_the_books(&self, client: &Client) {
        let receipts = self.match_receipts(client).await;
        let transfers = self.0.lock().unwrap();
        for (number, transfer) in transfers.iter().enumerate() {
            let has_receipt = receipts.binary_search(&number).is_ok();
            assert_eq!(transfer.has_happened.unwrap_or(has_receipt), has_receipt, "transfer {number}");
        }
        let in_doubt = transfers.iter().filter(|transfer| transfer.has_happened.is_none()).count();
        eprintln!("{} transfers happened, and the books agree; {in_doubt} were in doubt", receipts.len());
    }

    /// Gives how many transfers it has.
    pub async fn check_a_snapshot(&self, client: &Client) -> usize {
        assert!(Self::audit(client).await.is_ok());
        self.match_receipts(client).await.len()
    }

    /// Checks that the balances are what the receipts make them, and gives their numbers in order.
    async fn match_receipts(&self, client: &Client) -> Vec<usize> {
        let receipts: Vec<_> =
            client.all_eventually("Receipt").await.into_iter().map(|it| it.1 as usize).collect();
        let found: HashMap<_, _> = client.all_eventually("Account").await.into_iter().collect();
        let (transfers, mut balances) = (self.0.lock().unwrap(), [0; ACCOUNTS]);
        for transfer in receipts.iter().map(|number| &transfers[*number]) {
            balances[transfer.from] -= transfer.amount;
            balances[transfer.to] += transfer.amount;
        }
        assert_eq!(std::array::from_fn(|account| found[&account.to_string()]), balances);
        receipts
    }
}
