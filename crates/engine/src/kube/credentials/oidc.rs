//! The auth provider `oidc`. A refresh token may be good for one use, so its successor is
//! saved in the kubeconfig, where kubectl and the next run find it.

use std::{collections::BTreeMap, path::Path};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use lodestate_model::{
    json::{items, text},
    project::Files,
    yaml::{self, Document, Step},
};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{
    credential::{Credential, authorization},
    files,
};
use crate::disk::Disk;

/// A setting that is added to the provider's own: the file that it is written in.
pub(in crate::kube) const FILE: &str = "lodestate-file";
/// Likewise, the name of its user there.
pub(in crate::kube) const USER: &str = "lodestate-user";
const TOKENS: [&str; 2] = ["id-token", "refresh-token"];

/// For kubeconfigs that are no file, or cannot be written, the latest settings by their first refresh token. Its
/// lock also keeps two connections from spending the same one.
static UNSAVED: Mutex<BTreeMap<String, Value>> = Mutex::const_new(BTreeMap::new());

/// An id token that has not expired, and is not the `previous` one.
pub(super) async fn id_token(
    given: &Value,
    previous: Option<&Credential>,
) -> Result<Credential, String> {
    let mut unsaved = UNSAVED.lock().await;
    let first = text(&given["refresh-token"]);
    let saved = Saved::find(given);
    let latest = unsaved.get(first).or(saved.as_ref().map(|it| &it.settings));
    let mut settings = given.clone();
    for name in TOKENS {
        settings[name] = latest.unwrap_or(given)[name].clone();
    }
    let present = credential(&settings)?;
    let is_new = previous.is_none_or(|it| it.authorization != present.authorization);
    if !present.has_expired() && (is_new || first.is_empty()) {
        return Ok(present);
    }
    if text(&settings["refresh-token"]).is_empty() {
        return Err(
            "its OIDC token has expired, and it has no refresh token: log in again".to_owned(),
        );
    }
    let answer = refresh(&settings).await?;
    for name in TOKENS {
        if let Some(token) = answer[name.replace('-', "_")].as_str() {
            settings[name] = token.into();
        }
    }
    // The file may have changed meanwhile.
    match Saved::find(given).and_then(|it| it.update(&settings)) {
        Some(()) => unsaved.remove(first),
        None => unsaved.insert(first.to_owned(), settings.clone()),
    };
    credential(&settings)
}

fn credential(settings: &Value) -> Result<Credential, String> {
    let token = text(&settings["id-token"]);
    let expiry = || {
        let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
        let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
        Timestamp::from_second(seconds as i64).ok()
    };
    Ok(Credential {
        authorization: Some(authorization("Bearer", token)?),
        identity: None,
        expires: Some(expiry().unwrap_or(Timestamp::UNIX_EPOCH)),
    })
}

async fn refresh(settings: &Value) -> Result<Value, String> {
    let issuer = text(&settings["idp-issuer-url"]).trim_end_matches('/');
    let authority = files::data(settings, "idp-certificate-authority")?;
    let exchange = async {
        let mut client = lodestate_download::http_builder();
        if let Some(pem) = authority {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
        }
        let client = client.build()?;
        let described = client.get(format!("{issuer}/.well-known/openid-configuration"));
        let provider: Value = described.send().await?.error_for_status()?.json().await?;
        let [id, secret, token] =
            ["client-id", "client-secret", "refresh-token"].map(|it| text(&settings[it]));
        let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", token)];
        let request = || client.post(text(&provider["token_endpoint"]));
        // Which way a client has to give its secret, only its provider knows.
        if !secret.is_empty() {
            let encoded =
                |it: &str| String::from_iter(url::form_urlencoded::byte_serialize(it.as_bytes()));
            let answer = request()
                .basic_auth(encoded(id), Some(encoded(secret)))
                .form(&form)
                .send()
                .await?;
            if !answer.status().is_client_error() {
                return answer.error_for_status()?.json::<Value>().await;
            }
            form.push(("client_secret", secret));
        }
        form.push(("client_id", id));
        request()
            .form(&form)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await
    };
    match exchange.await {
        Ok(answer) if answer["id_token"].is_string() => Ok(answer),
        Ok(_) => Err(format!(
            "{issuer} gave no id token: log in again, with the scope `openid`"
        )),
        Err(error) => Err(match error.status() {
            Some(status) => format!("{issuer} refused its refresh token ({status}): log in again"),
            None => format!("{issuer} did not answer: {}", error.without_url()),
        }),
    }
}

/// The provider's settings as their file has them now.
struct Saved<'a> {
    file: &'a Path,
    content: String,
    /// The place of their user.
    index: usize,
    settings: Value,
}

impl<'a> Saved<'a> {
    fn find(given: &'a Value) -> Option<Self> {
        let file = Path::new(given[FILE].as_str()?);
        let content = yaml::decode(&Disk.read(file).ok()?).ok()?;
        let config = yaml::documents("", content.as_bytes())
            .ok()?
            .into_iter()
            .next()?;
        let index = items(&config["users"])
            .iter()
            .position(|it| it["name"] == given[USER])?;
        Some(Self {
            file,
            content,
            index,
            settings: config["users"][index]["user"]["auth-provider"]["config"].clone(),
        })
    }

    /// Writes in place, as kubectl does, so that the file keeps its owner and can be a mount.
    fn update(&self, settings: &Value) -> Option<()> {
        let mut document = Document::parse(&self.content).ok()?;
        for name in TOKENS {
            let inner = ["user", "auth-provider", "config", name].map(Step::from);
            let path = [&["users".into(), Step::Index(self.index)], &inner[..]].concat();
            document = document.set(&path, settings[name].clone()).ok()?;
        }
        std::fs::write(self.file, document.text()).ok()
    }
}
