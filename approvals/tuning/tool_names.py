"""What a tool's name, in English or Spanish, says that it does. In doubt it says nothing."""

import re
from collections.abc import Collection


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READS = word_set(
    """get list search find read lookup look fetch retrieve describe show view count check inspect preview
    calculate calculator estimate compare summarize summarise think grep glob ls stat
    obtener obten listar lista buscar busca leer lee consultar consulta ver mostrar muestra contar comprobar
    describir calcular calcula calculadora estimar comparar resumir pensar"""
)
# Any of these outweighs a verb that reads. Words that are nouns as often, like `order`, are not here.
_ACTS = word_set(
    """create add insert write save update upsert set put patch edit modify change replace rename move delete
    del remove rm drop clear purge wipe erase destroy truncate reset restore send notify publish submit upload
    pay buy sell sale cancel approve reject confirm grant revoke enable disable execute exec run eval deploy
    install kill restart mark lock unlock acquire claim consume pop ack apply fix rotate renew sync rid
    crear crea anadir agregar insertar escribir guardar actualizar editar modificar cambiar reemplazar mover
    borrar eliminar quitar vaciar restaurar enviar notificar publicar subir pagar cobrar comprar vender
    transferir reembolsar reservar cancelar anular aprobar rechazar confirmar revocar activar desactivar
    ejecutar desplegar instalar marcar bloquear aplicar asignar registrar emitir"""
)
# What follows one of these is a second action, whatever it is called.
_JOINS = word_set("and or then n y e o u luego")
# To get one of these may be to be given it.
_GIVEN = word_set("refund loan payout cash money reembolso prestamo dinero")
_SECRETS = word_set(
    """secret secrets password passwords credential credentials token tokens key keys apikey env environment
    secreto secretos contrasena contrasenas credencial credenciales clave claves"""
)
# A tool that is given one of these can do, or send anywhere, whatever it says.
OPEN_ENDED = word_set("sql command cmd script shell statement graphql url urls uri http comando sentencia")
# These may stand before the verb. Any other first word could be a verb itself, as in `prune_search_index`.
_SERVICES = word_set(
    """web google bing brave tavily wikipedia github gitlab git jira confluence slack notion linear salesforce
    hubspot zendesk stripe gmail drive calendar crm erp kb docs"""
)


def words(name: str) -> list[str]:
    """Split a name in snake, kebab or camel case into its words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def own_name(tool: str) -> str:
    """Return a tool's name without the `upstream__` or `mcp__server__` that says whose it is."""
    return tool.split("__", 2 if tool.startswith("mcp__") else 1)[-1]


def acts(tool: str) -> bool:
    found = words(own_name(tool))
    is_phrasal = found[:1] == ["check"] and not {"in", "out", "off", "into"}.isdisjoint(found)
    return is_phrasal or not (_ACTS | _JOINS).isdisjoint(found) or not _GIVEN.isdisjoint(found[-1:])


def reads(tool: str) -> bool:
    own = own_name(tool)
    found, prefix = words(own), words(tool.removesuffix(own))
    while found and found[0] not in _READS and (found[0] in _SERVICES or found[0] in prefix):
        del found[0]
    return bool(found) and found[0] in _READS and not acts(tool)


def reads_secrets(tool: str) -> bool:
    return not _SECRETS.isdisjoint(words(own_name(tool)))


def is_open_ended(tool: str, arguments: Collection[str]) -> bool:
    found = words(own_name(tool))
    # A bare `fetch` takes an address.
    return found[-1:] == ["fetch"] or not OPEN_ENDED.isdisjoint(
        [*found, *(word for name in arguments for word in words(name)[-1:])]
    )
