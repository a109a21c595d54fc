"""The rules of the chat. No HTTP and no MCP: both, and the pages, come in through service.py.

Python checks arguments and access, chooses names, and runs waits. What must hold under a lock or
across many rows is a SQL function in db/functions/. When to tell or wake an agent is decided on
its own machine, in agents/keeper/rules.py and client/waking.py.

    What happens on a send?               messages/sending.py, and `append_messages`
    Whom does an entry of `to` mean?      messages/addressing.py
    Is this message for this name?        `messages_for`
    Has the name received it?             `receive_messages`
    Is it for the owner?                  `is_for_owner`
    What state is a name in?              `standing_of`
    Which name does a session get?        sessions/naming.py
    Are two names the same?               common/names.py
    Would two trees' changes conflict?    overlaps/rule.py
"""
