// Reading Moorage's objects.

/** A status about an earlier spec says nothing about this one. */
export function phaseOf({ metadata, status }) {
  return (status?.observedGeneration === metadata.generation && status.phase) || "Pending";
}

export const installationsOf = (owner, all) => all.filter((one) => one.spec.owner.uid === owner.metadata.uid);

/** Cuts commits and digests short. */
export const shortVersion = (version) => version?.replace(/(?:sha256:)?([0-9a-f]{10})[0-9a-f]{20,}/, "$1");

export const describe = ({ kind, namespace, name }) => `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
