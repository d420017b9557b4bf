//! The part of Cloudflare's API that Lodestate uses, as its documentation describes it.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Json, Router,
    extract::{Path, Query, Request, State},
    http::StatusCode,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

pub(super) const TOKEN: &str = "token-of-the-mock";
/// The last of more zones than fit on one page.
const ZONE: &str = "shop.test";
/// Smaller than what is asked for, so that every list has several pages.
const PAGE: usize = 2;

/// What goes wrong with one request.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    /// It is turned away for this many seconds.
    RateLimit(u32),
    /// It is carried out, and a gateway's error page comes back.
    LostReply,
}

#[derive(Default)]
pub(super) struct Account {
    pub(super) records: Vec<Value>,
    /// For the next batches.
    pub(super) faults: VecDeque<Fault>,
    pub(super) batches: usize,
    /// How often records were listed.
    pub(super) reads: usize,
    /// Of those lists, in place of [`PAGE`].
    pub(super) page_size: Option<usize>,
    last_id: usize,
}

type Shared = Arc<Mutex<Account>>;
type Parameters = Query<HashMap<String, String>>;

pub(super) struct Mock {
    pub(super) url: String,
    account: Shared,
    _runtime: Runtime,
}

impl Mock {
    pub(super) fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let account = Shared::default();
        let router = Router::new()
            .route("/v4/zones", get(zones))
            .route("/v4/zones/{zone}/dns_records", get(records))
            .route("/v4/zones/{zone}/dns_records/batch", post(batch))
            .layer(from_fn_with_state(account.clone(), front))
            .with_state(account.clone());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v4", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, router).await });
        Self {
            url,
            account,
            _runtime: runtime,
        }
    }

    pub(super) fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }
}

fn failure(status: StatusCode, code: u32, message: &str) -> Response {
    let errors = json!([{"code": code, "message": message}]);
    (
        status,
        Json(json!({"success": false, "errors": errors, "messages": [], "result": null})),
    )
        .into_response()
}

async fn front(State(account): State<Shared>, request: Request, next: Next) -> Response {
    if request
        .headers()
        .get("authorization")
        .is_none_or(|given| *given != format!("Bearer {TOKEN}"))
    {
        return failure(StatusCode::FORBIDDEN, 9109, "Invalid access token");
    }
    let fault = (request.method() == "POST")
        .then(|| account.lock().unwrap().faults.pop_front())
        .flatten();
    match fault {
        Some(Fault::RateLimit(seconds)) => {
            let refusal = failure(StatusCode::TOO_MANY_REQUESTS, 971, "Please wait");
            ([("retry-after", seconds.to_string())], refusal).into_response()
        }
        Some(Fault::LostReply) => {
            next.run(request).await;
            (StatusCode::BAD_GATEWAY, "<html>Bad gateway</html>").into_response()
        }
        None => next.run(request).await,
    }
}

fn page(items: &[Value], size: usize, parameters: &HashMap<String, String>) -> Response {
    let number = parameters
        .get("page")
        .map_or(1, |page| page.parse().unwrap());
    let result = items.chunks(size).nth(number - 1).unwrap_or_default();
    let info = json!({"page": number, "per_page": size, "total_pages": items.len().div_ceil(size)});
    Json(json!({"success": true, "errors": [], "result": result, "result_info": info}))
        .into_response()
}

async fn zones(Query(parameters): Parameters) -> Response {
    let zones = ["one.test", "two.test", "hop.test", "test", ZONE]
        .map(|name| json!({"id": format!("id-{name}"), "name": name}));
    page(&zones, PAGE, &parameters)
}

async fn records(
    State(account): State<Shared>,
    Path(zone): Path<String>,
    Query(parameters): Parameters,
) -> Response {
    assert_eq!(zone, format!("id-{ZONE}"));
    let fits = |record: &Value, field, filter| {
        parameters
            .get(filter)
            .is_none_or(|wanted| record[field] == **wanted)
    };
    let mut account = account.lock().unwrap();
    account.reads += 1;
    let mut records = account.records.clone();
    records.retain(|record| fits(record, "type", "type") && fits(record, "name", "name.exact"));
    page(&records, account.page_size.unwrap_or(PAGE), &parameters)
}

/// One transaction: deletes, then patches, then posts.
async fn batch(State(account): State<Shared>, Json(body): Json<Value>) -> Response {
    let mut account = account.lock().unwrap();
    let mut records = account.records.clone();
    for (operation, given) in ["deletes", "patches", "posts"].iter().flat_map(|name| {
        body[name]
            .as_array()
            .unwrap()
            .iter()
            .map(move |it| (*name, it))
    }) {
        let mut record = given.clone();
        if operation == "posts" {
            account.last_id += 1;
            record["id"] = account.last_id.to_string().into();
        } else if records
            .extract_if(.., |other| other["id"] == given["id"])
            .count()
            == 0
        {
            return failure(StatusCode::NOT_FOUND, 81044, "Record does not exist.");
        }
        if operation == "deletes" {
            continue;
        }
        for other in records
            .iter()
            .filter(|other| other["name"] == record["name"])
        {
            if other["content"] == record["content"] {
                return failure(
                    StatusCode::BAD_REQUEST,
                    81058,
                    "An identical record already exists.",
                );
            }
            if other["type"] == "CNAME" || record["type"] == "CNAME" {
                return failure(
                    StatusCode::BAD_REQUEST,
                    81053,
                    "A record with that host already exists.",
                );
            }
        }
        records.push(record);
    }
    (account.records, account.batches) = (records, account.batches + 1);
    Json(json!({"success": true, "errors": [], "result": {}})).into_response()
}
