// Drives the proxy with the official JavaScript client, and prints what it saw.
const { Client } = require("@opensearch-project/opensearch");

async function main({ node, index, products }) {
  const client = new Client({ node, compression: "gzip", suggestCompression: true });
  const onDocument = (product) => ({ index: { _index: index, _id: `a/${product.sku}` } });
  const { successful } = await client.helpers.bulk({ datasource: products, onDocument });
  await client.indices.refresh({ index });
  const search = (visual) => client.search({ index, body: { query: { visual } } });
  let scrolled = 0;
  for await (const _ of client.helpers.scrollDocuments({ index, size: 2, body: {} })) scrolled += 1;
  return {
    written: successful,
    exists: (await client.exists({ index, id: "a/0-0" })).body,
    source: (await client.get({ index, id: "a/0-0" })).body._source,
    similar: (await search({ like: { _id: "a/0-0" } })).body.hits.hits.map((hit) => hit._id),
    scrolled,
    mistake: await search({}).catch((error) => [error.statusCode, error.body.error.type]),
  };
}

main(JSON.parse(require("node:fs").readFileSync(0, "utf8"))).then((seen) => console.log(JSON.stringify(seen)));
