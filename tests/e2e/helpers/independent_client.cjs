// Builds one file with an RFC 9421 library that shares no code with accelfarm, and prints the finished job.
const crypto = require('node:crypto');
const fs = require('node:fs');
const {createSigner, httpbis} = require('http-message-signatures');

const config = JSON.parse(fs.readFileSync(process.argv[2]));
const key = crypto.createPrivateKey(
    {key: Buffer.from('302e020100300506032b657004220420' + config.key, 'hex'), format: 'der', type: 'pkcs8'});
const keyid = crypto.createPublicKey(key).export({format: 'der', type: 'spki'}).subarray(-32).toString('hex');
const sha256 = (data, encoding) => crypto.createHash('sha256').update(data).digest(encoding);

async function call(method, path, body) {
  const headers = body ? {'content-digest': `sha-256=:${sha256(body, 'base64')}:`} : {};
  const signed = await httpbis.signMessage({
    key: createSigner(key, 'ed25519', keyid),
    name: 'other',
    fields: ['@authority', '@query', '@path', '@method', '@target-uri', ...Object.keys(headers)],
    params: ['nonce', 'alg', 'keyid', 'expires', 'created'],
    paramValues: {nonce: crypto.randomUUID()},
  }, {method, url: config.url + path, headers});
  const response = await fetch(config.url + path, {method, headers: signed.headers, body});
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function upload(data) {
  await call('PUT', `/v1/blobs/${sha256(data, 'hex')}`, data);
  return sha256(data, 'hex');
}

(async () => {
  const source = await upload(process.argv[3]);
  const tree = await upload(`file a.c\0${source}\0`);
  const job = await call('POST', '/v1/jobs', JSON.stringify({target: 's390x', source: {tree}, manifest: {name: 'a'}}));
  console.log(JSON.stringify(await call('GET', `/v1/jobs/${job.id}?wait=200`)));
})();
