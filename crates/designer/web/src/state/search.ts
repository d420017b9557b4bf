// Finding things by what the user types.

/** The items whose text has every word of `query`: first those that are called so, then those that start so. */
export function search<T>(
  items: T[],
  query: string,
  describe: (item: T) => [name: string, ...more: string[]],
): T[] {
  const wanted = query.trim().toLowerCase();
  const words = wanted.split(/\s+/);
  const ranked = items.flatMap((item) => {
    const texts = describe(item).map((text) => text.toLowerCase());
    const [name = ""] = texts;
    if (!words.every((word) => texts.some((text) => text.includes(word)))) return [];
    const fits = [name === wanted, name.startsWith(wanted), words.every((word) => name.includes(word)), true];
    return [{ item, rank: fits.indexOf(true) }];
  });
  return ranked.sort((one, other) => one.rank - other.rank).map(({ item }) => item);
}
