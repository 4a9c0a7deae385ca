//! moto, a stand-in for AWS. It checks signatures with botocore, but neither their time nor a body's hash.

use reqwest::{Method, blocking::Response};

use super::{Service, free_port, installed};
use crate::harness::{Api, Value};

/// Makes a bucket, and a user and a role that may do anything. Prints the user's key.
const SETUP: &str = "
import boto3, json, sys
session = boto3.Session('setup', 'setup', region_name='eu-west-1')
iam, s3 = (session.client(name, endpoint_url=sys.argv[1]) for name in ['iam', 's3'])
anything = {'Effect': 'Allow', 'Action': '*', 'Resource': '*'}
policy = json.dumps({'Version': '2012-10-17', 'Statement': [anything]})
iam.create_user(UserName='bot')
iam.put_user_policy(UserName='bot', PolicyName='all', PolicyDocument=policy)
iam.create_role(RoleName='bot', AssumeRolePolicyDocument='{}')
iam.put_role_policy(RoleName='bot', PolicyName='all', PolicyDocument=policy)
s3.create_bucket(Bucket='files', CreateBucketConfiguration={'LocationConstraint': 'eu-west-1'})
print(json.dumps(iam.create_access_key(UserName='bot')['AccessKey'], default=str))
";

pub(crate) struct Moto {
    pub url: String,
    pub key_id: String,
    pub secret_key: String,
    api: Api,
    _service: Service,
}

impl Moto {
    pub(crate) const ROLE: &str = "arn:aws:iam::123456789012:role/bot";

    pub(crate) fn start() -> Self {
        let (mut service, port) = (Service::new("moto"), free_port());
        let python = installed("moto").join("bin/python");
        let arguments = format!("-m moto.server -H 127.0.0.1 -p {port}");
        service.spawn(&mut service.command(&python, &arguments));
        let url = format!("http://127.0.0.1:{port}");
        let api = Api::new(&url, None);
        service.await_answer(api.request(Method::GET, "/moto-api/data.json"));
        service.write("prepare.py", SETUP);
        let key = service.run(&python, &format!("prepare.py {url}"));
        let key: Value = serde_json::from_str(&key).unwrap();
        let [key_id, secret_key] =
            ["AccessKeyId", "SecretAccessKey"].map(|name| key[name].as_str().unwrap().into());
        let moto = Self { url, key_id, secret_key, api, _service: service };
        moto.check_after("0");
        moto
    }

    /// Lets so many requests pass unchecked, and checks all later ones.
    pub(crate) fn check_after(&self, requests: &'static str) {
        let reset = self.api.request(Method::POST, "/moto-api/reset-auth");
        let reset = reset.header("content-type", "text/plain").body(requests);
        reset.send().and_then(Response::error_for_status).unwrap();
    }

    /// The object at this encoded path of the bucket.
    pub(crate) fn object(&self, path: &str) -> String {
        self.check_after("inf");
        let login = "AWS4-HMAC-SHA256 Credential=setup/20300101/eu-west-1/s3/aws4_request";
        let get = self.api.request(Method::GET, &format!("/files/{path}"));
        let text = get.header("authorization", login).send().unwrap().text().unwrap();
        self.check_after("0");
        text
    }
}
