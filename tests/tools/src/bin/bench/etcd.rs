//! The API server's store, through etcd's JSON gateway.

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use kube::{Client, Config};
use serde_json::{Value, json};

/// The most that etcd takes in one transaction.
pub const BATCH: usize = 128;

pub struct Etcd(Client);

impl Etcd {
    pub fn at(port: u16) -> Result<Self> {
        Ok(Self(Client::try_from(Config::new(format!("http://127.0.0.1:{port}").parse()?))?))
    }

    pub async fn get(&self, key: &[u8]) -> Result<Vec<u8>> {
        let mut reply = self.call("range", json!({"key": ByteString(key.into())})).await?;
        let value = reply.pointer_mut("/kvs/0/value").context("etcd has no such key")?;
        Ok(serde_json::from_value::<ByteString>(value.take())?.0)
    }

    pub async fn put(&self, entries: impl Iterator<Item = [Vec<u8>; 2]>) -> Result<()> {
        let put = |[key, value]: [_; 2]| json!({"requestPut": {"key": ByteString(key), "value": ByteString(value)}});
        self.call("txn", json!({"success": entries.map(put).collect::<Value>()})).await.map(drop)
    }

    async fn call(&self, method: &str, body: Value) -> Result<Value> {
        let request = http::Request::post(format!("/v3/kv/{method}"));
        Ok(self.0.request(request.body(body.to_string().into_bytes())?).await?)
    }
}
