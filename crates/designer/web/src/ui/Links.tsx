import { ExternalLink } from "lucide-react";

/** Only web addresses become links: a URL comes from the project, and may have any scheme. */
export function Links({ urls }: { urls: string[] }) {
  return urls.map((url) =>
    /^https?:\/\//.test(url) ? (
      <a key={url} className="url" href={url} target="_blank" rel="noreferrer">
        {url} <ExternalLink />
      </a>
    ) : (
      <span key={url} className="url">
        {url}
      </span>
    ),
  );
}
