//! A stand-in for the payment service: the routes of Stripe's API that a refund needs.

use std::{net::Ipv4Addr, sync::Arc};

use axum::{
    Form, Json, Router,
    extract::{Path, Request, State},
    http::{StatusCode, header::AUTHORIZATION},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use miette::{IntoDiagnostic, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// What was paid on every charge, in cents.
const PAID: u64 = 120_000;

#[derive(Clone, Serialize)]
pub(super) struct Refund {
    id: String,
    charge: String,
    pub amount: u64,
    status: &'static str,
    metadata: Value,
}

type Ledger = Arc<Mutex<Vec<Refund>>>;

pub(super) struct Payments {
    pub url: String,
    ledger: Ledger,
}

impl Payments {
    /// It answers only requests that carry `token`, for as long as the runtime lives.
    pub(super) async fn start(token: &str) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.into_diagnostic()?;
        let url = format!("http://{}", listener.local_addr().into_diagnostic()?);
        let ledger = Ledger::default();
        let router = Router::new()
            .route("/v1/charges/{id}", get(show_charge))
            .route("/v1/refunds", post(create_refund))
            .route("/v1/refunds/{id}", get(show_refund))
            .layer(middleware::from_fn_with_state(format!("Bearer {token}"), require_token))
            .with_state(ledger.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { url, ledger })
    }

    /// The refunds that this service has carried out, whatever the gate has recorded.
    pub(super) fn refunds(&self) -> Vec<Refund> {
        self.ledger.lock().clone()
    }
}

async fn require_token(State(bearer): State<String>, request: Request, next: Next) -> Response {
    if request.headers().get(AUTHORIZATION).is_some_and(|sent| *sent == bearer) {
        next.run(request).await
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}

async fn show_charge(State(ledger): State<Ledger>, Path(id): Path<String>) -> Json<Value> {
    let ledger = ledger.lock();
    let refunded: u64 =
        ledger.iter().filter(|each| each.charge == id).map(|each| each.amount).sum();
    Json(json!({ "id": id, "amount": PAID, "amount_refunded": refunded, "currency": "usd" }))
}

#[derive(Deserialize)]
struct NewRefund {
    charge: String,
    amount: u64,
    #[serde(rename = "metadata[writgate_proposal]")]
    proposal: String,
}

async fn create_refund(State(ledger): State<Ledger>, Form(new): Form<NewRefund>) -> Json<Refund> {
    let mut ledger = ledger.lock();
    let refund = Refund {
        id: format!("re_{}", ledger.len() + 1),
        charge: new.charge,
        amount: new.amount,
        status: "succeeded",
        metadata: json!({ "writgate_proposal": new.proposal }),
    };
    ledger.push(refund.clone());
    Json(refund)
}

async fn show_refund(
    State(ledger): State<Ledger>,
    Path(id): Path<String>,
) -> Result<Json<Refund>, StatusCode> {
    ledger.lock().iter().find(|each| each.id == id).cloned().map(Json).ok_or(StatusCode::NOT_FOUND)
}
