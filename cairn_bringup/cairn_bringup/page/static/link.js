// The link to the server. Large things go one at a time and in short pieces, so the state always gets through.

const PIECE_S = 0.35;
const FAST_BYTES_S = 250_000;
let bytesPerS = 30_000;

export class Refusal extends Error {}

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));
export const now = () => Date.now() / 1000; // unlike performance.now, this goes on while a phone sleeps
export const isFast = () => bytesPerS > FAST_BYTES_S;
export const pieceBytes = () => Math.min(Math.max(PIECE_S * bytesPerS, 8_000), 4_000_000);

async function request(path, timeoutS, read, options = {}) {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), 1000 * timeoutS);
  try {
    const response = await fetch(path, { ...options, signal: stop.signal });
    if (!response.ok) throw new Refusal(await response.text());
    return await read(response);
  } finally {
    clearTimeout(timer);
  }
}

export const getJson = (path, timeoutS = 8) => request(path, timeoutS, (response) => response.json());

export function post(path, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return request(path, 30, (response) => response.json(), options);
}

// Also learns the link's rate. `waited` is for answers that the server holds back or has to make.
export function getLarge(path, timeoutS = 8, waited = false) {
  const askedS = now();
  return request(path, timeoutS, async (response) => {
    const beganS = waited ? now() : askedS;
    const blob = await response.blob();
    if (blob.size > 4_000) bytesPerS = Math.min(blob.size / Math.max(now() - beganS, 0.001), 2 * bytesPerS);
    return { blob, headers: response.headers };
  });
}

// `step` loads one thing and says whether there was any. The link then rests, for the small things.
export async function pace(step) {
  for (;;) {
    const beganS = now();
    const loaded = !document.hidden && (await step().catch(() => sleep(0.5)));
    await sleep(loaded ? Math.min(0.15 * (now() - beganS), 0.3) : 0.1);
  }
}
